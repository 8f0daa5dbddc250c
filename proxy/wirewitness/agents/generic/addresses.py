"""Where a value stands in a format, whichever record holds it."""

from collections import Counter
from collections.abc import Iterator
from functools import cached_property, lru_cache

from wirewitness.agents.generic import names
from wirewitness.agents.generic.names import Meaning, Speaker
from wirewitness.agents.generic.sources import RecordSource
from wirewitness.agents.generic.unpacking import Unopened
from wirewitness.agents.generic.wire import DISTINCT, Value
from wirewitness.agents.transcript import OtherRecord
from wirewitness.basics.jsonio import Json

type Tags = tuple[tuple[str, str], ...]

ITEM = "[]"  # The step to any element of an array, or to the value of a key that is an id.
DEPTH_LIMIT = 120  # Steps, which is 60 objects inside each other.
SIZE_LIMIT = 20_000  # The addresses of one format. Agents have a few hundred.
_LARGEST_RECORD = 200  # An object with more keys is a table of things by their names.
_LONGEST_TAG = 64  # Characters.


class Address:
    """A path such as `messages[]{role=assistant}.content[]{type=text}.text`.

    A step is a key, ITEM, or the tags of an object: the fields that say what kind of thing it is.
    The addresses of one source make a tree, on which we note what the wire shows of each.
    """

    def __init__(self, source: RecordSource, parent: "Address | None", step: str | Tags) -> None:
        self.source = source
        self.parent = parent
        self.step = step
        self.path: tuple[Address, ...] = (*parent.path, self) if parent else (self,)
        self.children: dict[str | Tags, Address] = {}
        self.size = 0  # At the root, the number of addresses below it.

        self.found = Counter[Value]()  # The wire's values that stand here, and how often.
        self.similar: set[Value] = set()  # Those that stand here changed.
        self.lessons: set[frozenset[Meaning]] = set()  # What each found value may have meant.
        self.has_plain_strings = False  # Strings that spell no JSON.
        self.separator: str | None = None  # What joins its strings, if they are pieces of a text.
        self.is_escaped = False
        self.has_markup = False  # One of its strings holds several parts of a reply.
        self.torn: list[OtherRecord] = []  # Strings that begin as JSON and don't parse.

        self.meanings: tuple[Meaning, ...] = ()  # More than one if only the value can tell.
        self.is_sent_as_user = False  # Its results go to the model as the user's words.
        self.named: Meaning | None = None  # What its names say, if they are all well known.

    def child(self, step: str | Tags) -> "Address":
        if not (child := self.children.get(step)):
            if len(self.path) > DEPTH_LIMIT:
                raise Unopened("nested too deeply")
            if self.path[0].size == SIZE_LIMIT:
                raise Unopened(f"in a format with more than {SIZE_LIMIT:,} different fields")
            self.path[0].size += 1
            child = self.children[step] = Address(self.source, self, step)
        return child

    def tree(self) -> Iterator["Address"]:
        """This address and all below it, each before its children."""
        pending = [self]
        while pending:
            address = pending.pop()
            yield address
            pending += reversed(address.children.values())

    def is_within(self, other: "Address") -> bool:
        depth = len(other.path)
        return len(self.path) >= depth and self.path[depth - 1] is other

    @property
    def tags(self) -> Tags:
        return self.step if isinstance(self.step, tuple) else ()

    @cached_property
    def key(self) -> str:
        """The last key on the path."""
        if isinstance(self.step, str) and self.step != ITEM:
            return self.step
        return self.parent.key if self.parent else ""

    @cached_property
    def is_title(self) -> bool:
        """Whether it is a field such as "title" or "summary" outside any message."""
        return not self.voice and names.split(self.key)[-1:] in (("title",), ("summary",))

    @cached_property
    def is_incidental(self) -> bool:
        """Whether it is a field about a message, such as its id or type, and not its content."""
        return names.is_about_message(self.key) or names.is_tag(self.key)

    @property
    def labels(self) -> list[str]:
        """The names in the last step."""
        return [self.step] if isinstance(self.step, str) else [value for _, value in self.step]

    @property
    def context(self) -> list[str]:
        """The keys and tags above a field, from the key of its array on."""
        start = max(1, len(self.item.path) - 2)
        return [label for each in self.path[start:-1] for label in each.labels]

    @cached_property
    def item(self) -> "Address":
        """The record, or the innermost element of an array, that it belongs to."""
        return self if not self.parent or self.step == ITEM else self.parent.item

    @cached_property
    def speaker(self) -> Speaker | None:
        """The speaker that the tags of this very object name. A role outweighs any other tag."""
        tags = sorted(self.tags, key=lambda tag: tag[0] != "role")
        return next(filter(None, (names.speaker_of(*tag) for tag in tags)), None)

    @cached_property
    def voice(self) -> "Address | None":
        """The innermost object on the path that names its speaker."""
        if self.speaker:
            return self
        return self.parent.voice if self.parent else None

    @property
    def voice_of(self) -> Speaker | None:
        """Who speaks in the innermost object on the path that names a speaker."""
        return self.voice.speaker if self.voice else None

    @cached_property
    def message(self) -> "Address":
        """The record or element that holds its whole message.

        That is the one that names the speaker. Where none does, it is the outermost one that
        doesn't hold both sides of the conversation, or else the innermost.
        """
        objects = [each for each in self.path[1:] if each.parent is each.item and each.is_object]
        speaking = [each for each in self.path if each.speaker]
        with_role = [each for each in speaking if "role" in dict(each.tags)]
        # Without a role, a tool's result may be one block of a message.
        if voice := with_role or [each for each in speaking if each.speaker != "tool"]:
            return self.path[len(voice[-1].item.path)]
        one_sided = (each for each in objects if not each.has_both_sides)
        return next(one_sided, objects[-1] if objects else self)

    @property
    def is_object(self) -> bool:
        return isinstance(self.step, tuple)

    @cached_property
    def has_both_sides(self) -> bool:
        """Whether both the user's words and replies stand below it."""
        inside = list(self.tree())
        return any(each.is_reply for each in inside) and any("user" in e.meanings for e in inside)

    @property
    def names_speaker(self) -> bool:
        """Whether this object, or one that it wraps, says whose message it is."""
        return any(each.speaker and each.item is self.item for each in self.tree())

    @property
    def is_reply(self) -> bool:
        return bool(self.meanings) and self.meanings[0] in names.REPLIES

    @property
    def is_on_wire(self) -> bool:
        """Whether some value of the wire stands here, whole or changed."""
        return bool(self.found or self.similar)

    @property
    def is_proved(self) -> bool:
        """Whether it holds a value of the wire that cannot stand there by chance."""
        is_distinct = any(len(value.text) >= DISTINCT for value in self.found)
        return is_distinct or bool(self.named and self.found)

    @cached_property
    def has_role(self) -> bool:
        """Whether it lies in a message that has a role, as the messages of a conversation do."""
        return any(each.speaker and "role" in dict(each.tags) for each in self.path)

    def __str__(self) -> str:
        steps = []
        for each in self.path[1:]:
            if isinstance(each.step, str):
                steps.append(ITEM if each.step == ITEM else f".{each.step}")
            elif each.step:
                steps.append("{" + ",".join(f"{key}={value}" for key, value in each.step) + "}")
        return "".join(steps).lstrip(".")


class Format:
    """The addresses of one source, and the keys that are its tags."""

    def __init__(self, source: RecordSource, learned_tags: frozenset[str] = frozenset()) -> None:
        self.source = source
        self.root = Address(source, None, "")
        self._learned_tags = learned_tags
        self._keys = lru_cache(maxsize=1 << 12)(self._sort_keys)
        self._tag = lru_cache(maxsize=1 << 12, typed=True)(self._make_tag)

    def layout(self, value: dict[str, Json]) -> tuple[Tags, list[str]]:
        """Return an object's tags, and for each of its fields the step that leads to it.

        A key that looks like an id gives the step ITEM, so that all such keys share one address.
        """
        if len(value) > _LARGEST_RECORD:
            return (), [ITEM] * len(value)
        tag_keys, steps = self._keys(tuple(value))
        tags: Tags = ()
        for key in tag_keys:
            said = value[key].get("role") if isinstance(value[key], dict) else value[key]
            if isinstance(said, int) or (isinstance(said, str) and len(said) < _LONGEST_TAG):
                tags += self._tag(key, said)
        return tags, steps

    def _sort_keys(self, keys: tuple[str, ...]) -> tuple[list[str], list[str]]:
        tags = (k for k in keys if k in self._learned_tags or names.is_tag(k) or names.is_flag(k))
        return sorted(tags), [ITEM if names.is_identifier(key) else key for key in keys]

    def _make_tag(self, key: str, value: str | int) -> Tags:
        """Return the field as a tuple of one tag, or an empty tuple if it is no tag."""
        if names.is_flag(key):
            return ((key, "thought"),) if value is True else ()
        word = key.removeprefix("is") if value is True else tag_word(value)
        needs_speaker = names.only_names_speakers(key) and key not in self._learned_tags
        if not word or (needs_speaker and not names.speaker_of(key, word)):
            return ()
        return ((key, word),)


def tag_word(value: Json) -> str | None:
    """A value as a word, if it is of a kind that can be a tag."""
    if isinstance(value, str):
        return value if names.is_word_like(value) else None
    return str(value) if isinstance(value, int) and 0 <= value <= 9 else None
