"""What a search found, whether that beats the defaults, and the settings file that says so."""

import io
import math
import textwrap
from dataclasses import asdict, dataclass

from ruamel.yaml import YAML

from grae3dmot.core.io.outputs import FileKind
from grae3dmot.evaluation.cells import cell
from grae3dmot.evaluation.compare import Difference
from grae3dmot.experiments.tuning.space import Rules

SETTINGS_FILE = FileKind("a settings file", (".yaml", ".yml", ""))
_FEW_SEQUENCES = 5


@dataclass
class Verdict:
    """The best trial is set against the defaults, on sequences that the search never saw."""

    model: str
    metric: str
    trials: int
    searched: list[str]  # the sequences' names
    held_out: list[str]
    defaults: Rules
    best: Rules  # on the searched sequences
    on_searched: tuple[float, float]  # the scores of the defaults and of the best trial
    on_held_out: Difference  # a is the defaults, and b the best trial

    @property
    def better(self) -> bool:
        """It is better only if the whole interval of the gain lies above zero."""
        return self.on_held_out.low > 0

    @property
    def rules(self) -> Rules:
        """These are the rules to use: the best trial's if it is better, or else the defaults."""
        return self.best if self.better else self.defaults

    @property
    def changes(self) -> Rules:
        """The best trial differs from the defaults in these rules."""
        return {name: value for name, value in self.best.items() if value != self.defaults[name]}

    def conclusion(self) -> str:
        """Say in a sentence or two which rules won, and by how much."""
        gap, kept = self.on_held_out, "The file keeps the defaults."
        gain, low, high = (cell(self.metric, v) for v in (gap.difference, gap.low, gap.high))
        if not self.changes:
            return f"The defaults are as good: no trial beat them on the searched sequences. {kept}"
        if math.isnan(gap.low):
            return (
                f"The defaults may be as good. The best trial changes {self.metric} by {gain}, but "
                f"too little is held out to tell that from noise. {kept}"
            )
        found = (
            f"on {len(self.held_out)} held-out sequences, the best trial changes {self.metric} by "
            f"{gain}, with a 95% interval from {low} to {high}."
        )
        if len(self.held_out) < _FEW_SEQUENCES:
            found += " With so few sequences, the interval is rough."
        if self.better:
            return f"The tuned settings are better: {found}"
        return f"The defaults are {'better' if gap.high < 0 else 'as good'}: {found} {kept}"

    def as_json(self) -> dict[str, object]:
        """Return every field as plain values, with `better` and `rules`."""
        return asdict(self) | {"better": self.better, "rules": self.rules}

    def as_yaml(self) -> str:
        """Every rule is stated, so `Tracker` needs no data set's rules to give the same tracks."""
        comments = textwrap.wrap(self.conclusion(), 98)
        if self.changes and not self.better:
            comments += ["The best trial had:", *(f"  {line}" for line in _lines(self.changes))]
        title = f"# Tracking rules from grae tune, for the model {cell('', self.model)}."
        return "\n".join([title, *(f"# {line}" for line in comments), *_lines(self.rules), ""])


def _lines(rules: Rules) -> list[str]:
    YAML().dump(rules, text := io.StringIO())
    return text.getvalue().splitlines()
