"""The jobs of the few-shot experiment."""

from collections import defaultdict
from itertools import product

from reconbench.data.source import Entry
from reconbench.digests import digest
from reconbench.planning.experiments import FEW_SHOT, GIN, SUPERVISIONS, TUNED_GIN, TUNINGS
from reconbench.planning.row_jobs import RowJobs, Run


def draw_examples(pool: list[Entry], seed: int) -> list[Entry]:
    """One shape of each group, in a seeded order. The first k are the k shots, so draws nest."""
    drawn = sorted(pool, key=lambda e: (digest(seed, e.group), digest(seed, e.id)))
    return list({entry.group: entry for entry in drawn}.values())


class FewShotJobs:
    def __init__(self, rows: RowJobs) -> None:
        self.rows, self.settings, data = rows, rows.settings, rows.data
        self.base = rows.settings_of(GIN)
        pools: dict[str, list[Entry]] = defaultdict(list)
        for entry in data.entries:
            if data.splits[entry.id] == "pool":
                pools[entry.category].append(entry)
        self.scored = [entry for entry in data.scored if entry.role == "novel"]
        if self.settings.split == "validation":
            # The pool is then scored too, so half of its groups give examples and half are scored.
            for pool in pools.values():
                groups = sorted({entry.group for entry in pool}, key=digest)
                pool[:] = [entry for entry in pool if entry.group in groups[1::2]]
            taken = {entry.id for pool in pools.values() for entry in pool}
            self.scored = [entry for entry in self.scored if entry.id not in taken]

        sizes = {name: len({e.group for e in pool}) for name, pool in pools.items() if pool}
        largest = sorted(sizes, key=lambda name: (-sizes[name], name))
        self.pools = {name: pools[name] for name in largest[: self.settings.few_shot.classes]}
        most = min((sizes[name] for name in self.pools), default=0)
        self.shots = sorted({count for count in self.settings.few_shot.shots if count <= most})

    def arms(self, base: list[Run]) -> dict[tuple[str, str, int], list[Run]]:
        """The runs of each (tuning, supervision, shots), starting from GIN's `base` runs."""
        arms = {}
        for tuning, supervision, shots in product(TUNINGS, SUPERVISIONS, self.shots):
            models = [list(self.pools)] if tuning == "joint" else [[name] for name in self.pools]
            arms[tuning, supervision, shots] = [
                self._tune(start, supervision, shots, classes)
                for start in base
                for classes in models
            ]
        return arms

    def shapes(self, classes: list[str]) -> list[str]:
        return [entry.id for entry in self.scored if entry.category in classes]

    def _tune(self, start: Run, supervision: str, shots: int, classes: list[str]) -> Run:
        draws = [[e.id for e in draw_examples(self.pools[name], start.seed)] for name in classes]
        which = "joint" if len(classes) > 1 else f"class{list(self.pools).index(classes[0])}"
        model = self.rows.train(
            f"gin-{which}-{supervision}-{shots}shot",
            TUNED_GIN.method,
            self.settings.of_row(TUNED_GIN, {"supervision": supervision}, self.base),
            start.seed,
            start=start.model,
            shapes=[shape_id for draw in draws for shape_id in draw[:shots]],
            example_draws=draws,  # in case preparation skips some of those
            # The per-class models together take as many steps as the joint one.
            budget=self.settings.budget * len(classes) / len(self.pools),
            # Seen-class validation would choose whichever checkpoint had adapted least.
            loop=self.settings.training.model_copy(update={"validations": 0}),
        )
        return self.rows.run(TUNED_GIN, model, start.seed, FEW_SHOT.protocol, self.shapes(classes))
