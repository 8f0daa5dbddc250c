"""This reads a spec file into a plan."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from wirewitness.basics import toml
from wirewitness.basics.jsonio import Json
from wirewitness.basics.toml import Schema, TomlTable
from wirewitness.experiment.plan import MOST_TRIALS, RECORDED, TRIALS, Cell, CellName, Family, Plan
from wirewitness.experiment.spec import configs
from wirewitness.experiment.spec.sources import SpecFiles
from wirewitness.experiment.trial import MEASURES
from wirewitness.replay import ReplayRequest

_SPEC: Schema = {
    "name": (str,),
    "about": (str,),
    "trials": (int,),
    "measure": (str,),
    "request": (dict,),
    "prompts": (dict,),
    "config": (list,),
    "compare": (list,),
}
_COMPARE: Schema = {"a": (str, dict), "b": (str, dict), "prompt": (str,)}
_SIDE: Schema = {"config": (str,), "prompt": (str,)}


def read_spec(
    path: Path, recorded: ReplayRequest | None = None, allowed: Sequence[Path] = ()
) -> Plan:
    """Read a spec. `recorded` replaces its [request], and it may read the `allowed` paths."""
    spec = TomlTable(toml.read(path), str(path), _SPEC)
    if not 1 <= (trials := spec.get("trials", TRIALS)) <= MOST_TRIALS:
        raise spec.error(f"trials must be from 1 to {MOST_TRIALS:,}.")
    if (measure := spec.get("measure")) not in (None, *MEASURES):
        raise spec.error(f"there is no measure {measure!r}. {toml.choices(measure, MEASURES)}")
    prompts = dict(spec.texts("prompts"))
    if empty := [name for name, text in prompts.items() if not text.strip()]:
        raise spec.error(f"the prompt {empty[0]!r} is empty.")
    sources = SpecFiles(path.parent, allowed)
    base = recorded or configs.base_request(spec, sources)
    cells = tuple(_cells(spec, base, prompts or {RECORDED: None}, sources))
    family = _declared(spec, cells) if "compare" in spec else _against_first(cells)
    return Plan(
        spec.get("name", path.stem),
        cells,
        (family,),
        trials,
        measure=measure,
        about=spec.get("about", ""),
        reads=tuple(sorted(sources.used)),
    )


def _cells(
    spec: TomlTable, base: ReplayRequest | None, prompts: dict[str, Json], sources: SpecFiles
) -> Iterator[Cell]:
    if not spec.get("config"):
        raise spec.error("it has no [[config]].")
    tables = [
        table
        for number, raw in enumerate(spec.get("config"), 1)
        for table in configs.variants(raw, f"{spec.where}, [[config]] {number}")
    ]
    if len(tables) * len(prompts) > configs.MOST_CELLS:
        raise spec.error(f"it has more than {configs.MOST_CELLS:,} cells, the limit.")
    name, times = Counter(table.need("name") for table in tables).most_common(1)[0]
    if times > 1:
        raise spec.error(
            f"{times} configs are named {name!r}. With each, put its {{value}} in the name."
        )
    for prompt, text in prompts.items():
        for table in tables:
            yield Cell(
                CellName(table.get("name"), prompt), configs.work(table, base, text, sources)
            )


def _against_first(cells: tuple[Cell, ...]) -> Family:
    """Pair each config with the first, for each prompt. With one config, pair the prompts."""
    first, names = cells[0].name, [cell.name for cell in cells]
    pairs = tuple(
        (CellName(first.config, it.prompt), it) for it in names if it.config != first.config
    )
    return pairs or tuple((first, name) for name in names[1:])


def _declared(spec: TomlTable, cells: tuple[Cell, ...]) -> Family:
    names = [cell.name for cell in cells]
    pairs: dict[frozenset[CellName], tuple[CellName, CellName]] = {}
    for number, raw in enumerate(spec.get("compare"), 1):
        table = TomlTable(raw, f"{spec.where}, [[compare]] {number}", _COMPARE)
        for prompt in [table.get("prompt")] if "prompt" in table else [it.prompt for it in names]:
            a, b = (_side(table, key, prompt, names) for key in "ab")
            if a == b and all(isinstance(table.get(key), str) for key in "ab"):
                raise table.error("a and b are the same.")
            if a != b:
                pairs.setdefault(frozenset((a, b)), (a, b))
    return tuple(pairs.values())


def _side(table: TomlTable, key: str, prompt: str, names: list[CellName]) -> CellName:
    given = table.need(key)
    side = TomlTable({"config": given} if isinstance(given, str) else given, table.where, _SIDE)
    name = CellName(side.need("config"), side.get("prompt", prompt))
    for kind, word in name._asdict().items():
        if word not in (known := dict.fromkeys(getattr(it, kind) for it in names)):
            raise table.error(f"there is no {kind} {word!r}. {toml.choices(word, known)}")
    return name
