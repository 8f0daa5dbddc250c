"""The reader for formats that we don't know. It learns each one from the wire.

The wire says what a transcript should hold, so where those values turn up shows what the format
means. The wire only says where to look: a value that was cut or swapped is read just as it was
saved. `files.read` is the entry, and these are its steps. Each takes time in proportion to the
files.

1. `learning` gives every saved value an address, which is its path of keys with the tags on the
way, such as `messages[]{role=assistant}.content[]{type=text}.text`, and looks the value up among
those of the wire.

2. `meanings` decides what each address holds: what the wire showed there, or what its keys say if
they are all well known (`names`).

3. `logs` rules out logs and raw responses, and `copies` sorts the remaining addresses into copies
of the conversation, since a format may hold it more than once.

4. `pieces` reads whatever stands at a copy's addresses, whether or not the wire has it. `repeats`
removes messages that are saved twice, and `turns` groups the rest into turns.

5. `leftovers` looks for parts that are still missing in the strings that got no meaning.

A file without fields, such as Markdown, goes to `prose` instead.
"""

from wirewitness.agents.generic.unpacking import strings

__all__ = ["strings"]
