"""The graph transformer's layers. LN is a layer norm, and D dropout."""

from torch import Tensor, nn

from grae3dmot.models.dropout import Dropout
from grae3dmot.models.segments import Segments
from grae3dmot.models.settings import ModelSettings


def feed_forward(settings: ModelSettings) -> nn.Module:
    """FF(LN(x)), where FF(x) = D(Linear(D(ReLU(Linear(x)))))."""
    width, rate = settings.width, settings.dropout
    return nn.Sequential(
        nn.LayerNorm(width),
        nn.Linear(width, width),
        nn.ReLU(),
        Dropout(rate),
        nn.Linear(width, width),
        Dropout(rate),
    )


class Attention(nn.Module):
    """Each node i attends to the nodes j that are linked to it. In each head,

    a_ij = q_i · k_j / √(C / H) + b_ij
    y_i = D(Σ_j D(softmax_j a_ij) v_j + W x_i)
    """

    def __init__(self, settings: ModelSettings, segments: Segments) -> None:
        super().__init__()
        self.width, self.heads, self.segments = settings.width, settings.heads, segments
        self.query, self.key, self.value, self.own = (
            nn.Linear(self.width, self.width) for _ in range(4)
        )
        self.dropout = Dropout(settings.dropout)

    def forward(
        self, x: Tensor, others: Tensor, links: Tensor, bias: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """`links` (L, 2) holds rows i of `x` (N, C) and j of `others` (M, C); `bias` is b (L, H).

        Returns y (N, C) and a (L, H).
        """
        i, j, count, size = links[:, 0], links[:, 1], x.shape[0], self.width // self.heads
        q = self.query(x).index_select(0, i).view(-1, self.heads, size)
        k = self.key(others).index_select(0, j).view(-1, self.heads, size)
        v = self.value(others).index_select(0, j).view(-1, self.heads, size)
        a = (q * k).sum(2) / size**0.5
        if bias is not None:
            a = a + bias
        weights = self.dropout(self.segments.softmax(a, i, count))
        heard = self.segments.sum((weights[:, :, None] * v).view(-1, self.width), i, count)
        return self.dropout(heard + self.own(x)), a


class SelfAttention(nn.Module):
    """SA(LN(x)), over one graph."""

    def __init__(self, settings: ModelSettings, segments: Segments) -> None:
        super().__init__()
        self.norm, self.attention = nn.LayerNorm(settings.width), Attention(settings, segments)

    def forward(self, x: Tensor, links: Tensor) -> Tensor:
        """Let the nodes x (N, C) attend to each other along `links` (L, 2)."""
        u = self.norm(x)
        return self.attention(u, u, links)[0]


class Encoder(nn.Module):
    """Lets each track attend to the tracks around it."""

    def __init__(self, settings: ModelSettings, segments: Segments) -> None:
        super().__init__()
        self.self_attention = SelfAttention(settings, segments)
        self.feed_forward = feed_forward(settings)

    def forward(self, t: Tensor, track_links: Tensor) -> Tensor:
        """The tracks t (M, C)."""
        t = t + self.self_attention(t, track_links)
        return t + self.feed_forward(t)


class Decoder(nn.Module):
    """Edge-augmented cross attention: a pair's features bias its logits, which then update it."""

    def __init__(self, settings: ModelSettings, segments: Segments) -> None:
        super().__init__()
        width, heads = settings.width, settings.heads
        self.self_attention = SelfAttention(settings, segments)
        self.norm, self.cross_attention = nn.LayerNorm(width), Attention(settings, segments)
        self.edge_bias = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, heads))
        self.edge_update = nn.Linear(heads, width)
        self.feed_forward, self.edge_feed_forward = feed_forward(settings), feed_forward(settings)

    def forward(
        self, d: Tensor, e: Tensor, t: Tensor, detection_links: Tensor, pair_links: Tensor
    ) -> tuple[Tensor, Tensor]:
        """The detections d (N, C) and the pairs e (E, C), given the tracks t (M, C)."""
        d = d + self.self_attention(d, detection_links)
        heard, a = self.cross_attention(self.norm(d), t, pair_links, self.edge_bias(e))
        d, e = d + heard, e + self.edge_update(a)
        return d + self.feed_forward(d), e + self.edge_feed_forward(e)
