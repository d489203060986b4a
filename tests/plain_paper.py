"""The paper's network, equation by equation, with no thought for speed.

It shares nothing with the package but the weights' names. Tests hold the package to it.
"""

import numpy as np
import torch
import torch.nn.functional as F


class PlainPaper:
    def __init__(self, weights, heads=8, edge="g_j-g_i", radius=np.inf, track_feature=True):
        self.w, self.heads, self.edge = weights, heads, edge
        self.radius, self.track_feature = radius, track_feature

    def linear(self, name, x):
        return F.linear(x, self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def norm(self, name, x):
        return F.layer_norm(x, x.shape[-1:], self.w[f"{name}.weight"], self.w[f"{name}.bias"])

    def mlp(self, name, x):
        return self.linear(f"{name}.second", F.relu(self.linear(f"{name}.first", x)))

    def head(self, name, x):
        return self.linear(f"{name}.3", F.relu(self.norm(f"{name}.1", self.linear(f"{name}.0", x))))

    def dffl(self, name, x, d):
        c = F.relu(self.linear(f"{name}.condition", d[..., None]))
        gamma, beta = self.linear(f"{name}.gamma", c), self.linear(f"{name}.beta", c)
        return gamma * self.linear(f"{name}.project", x) + beta

    def block(self, name, queries, keys, bias=0.0):
        """(B, Q, C) queries over (B, K, C) keys; the softmax runs over the queries."""
        weights, x = None, queries
        if keys is not None:
            q, k, v = (
                self.linear(f"{name}.{part}", source)
                .unflatten(-1, (self.heads, -1))
                .transpose(1, 2)
                for part, source in (("query", queries), ("key", keys), ("value", keys))
            )
            weights = torch.softmax(q @ k.transpose(2, 3) / q.shape[-1] ** 0.5 + bias, dim=2)
            x = x + self.linear(f"{name}.output", (weights @ v).transpose(1, 2).flatten(2))
        x = self.norm(f"{name}.first_norm", x)
        return self.norm(f"{name}.second_norm", x + self.mlp(f"{name}.mlp", x)), weights

    def spatial(self, g):
        """r_i from g_i: centre, quaternion, size, score, class."""
        count, like = len(g), self.w["spatial.pooled.weight"]
        distance = (g[None, :, :3] - g[:, None, :3]).norm(dim=-1)
        d, near = distance.sqrt().to(like), distance <= self.radius
        f = self.mlp("spatial.node", g.to(like))
        if self.edge == "g_j-g_i":
            edge = (g[None] - g[:, None]).to(like)
            edge[..., 10] = g[None, :, 10]
        elif self.edge == "f_j-f_i":
            edge = f[None] - f[:, None]
        else:
            edge = (f if self.edge == "f_i" else g.to(like))[:, None].expand(-1, count, -1)
        p = self.dffl(
            "spatial.fusion", self.mlp("spatial.edge", torch.cat([edge, d[..., None]], -1)), d
        )
        w = (
            self.linear("spatial.importance", p)
            .masked_fill(~near[..., None], -torch.inf)
            .softmax(1)
        )
        pooled = self.linear("spatial.pooled", (w * p).sum(1))
        u = self.linear("spatial.relation", 2 * pooled[:, None] - pooled[None])
        if near.all():
            s = self.block("spatial.block", u, u)[0].sum(1)
        else:
            rows = [u[i, near[i]][None] for i in range(count)]
            s = torch.cat([self.block("spatial.block", row, row)[0].sum(1) for row in rows])
        return self.head("spatial.head", s + f)

    def associate(self, r, edge, h):
        """Each round's (M, N) logits and attention, and m_i, from (M, N, 12) edges."""
        d = edge[..., :2].norm(dim=-1).sqrt()
        t = self.dffl("association.encoder.fusion", self.mlp("association.encoder.edge", edge), d)
        z = self.linear("association.encoder.query", r[None] + t)
        logits, attention, bias = [], [], 0.0
        for index in range(3):
            keys = h[:, None] if self.track_feature else None
            out, weights = self.block(f"association.blocks.{index}", z, keys, bias)
            z = self.mlp("association.merge", torch.cat([out, t], -1))
            logits.append(self.mlp("association.logit", z)[..., 0])
            m = self.head("association.head", r + self.mlp("association.message", z).sum(0))
            if self.track_feature:
                attention.append(weights.mean(1)[..., 0])
                tau = self.linear("association.temperature", m)
                bias = -(tau.T[None] * logits[-1][:, None])[..., None]
        return logits, attention, m

    def __call__(self, detections, tracks, h, class_count=7):
        """From the engine's arrays, and the track features h_j."""

        def rows(centres, boxes):
            half = np.arctan2(np.sin(boxes["yaw"]), np.cos(boxes["yaw"])) / 2
            quaternion = np.cos(half), 0 * half, 0 * half, np.sin(half)
            place = centres.real, centres.imag, boxes["z"]
            return torch.tensor(
                np.column_stack([*place, *quaternion, boxes["sizes"], boxes["score"]])
            )

        detected = rows(detections["centre"], detections)
        classes = F.one_hot(torch.tensor(detections["kind"].tolist()), class_count)
        r = self.spatial(torch.cat([detected, classes], 1))
        if not len(tracks):
            return [r.new_zeros(0, len(r))] * 3, [], r
        tracked = rows(tracks["centre"], tracks["last"])
        time = torch.tensor(-tracks["unseen_s"])[:, None, None].expand(-1, len(r), 1)
        edge = torch.cat([detected[None] - tracked[:, None], time], -1).to(r)
        return self.associate(r, edge, torch.tensor(h).to(r))
