"""Reads a Rust module's public items from its source, as rustfmt lays that out."""

import re

# An item at the margin: its attributes, its head, and its block if it has one.
ITEM = re.compile(r"^((?:#\[.*\n)*)((?:pub |impl\b)[^{;]*)(?:;|\{\}|\{\n((?:.*\n)*?)\})", re.M)
NAME = re.compile(r"(?:pub (?:const )?[a-z]*|impl(?:<.*?>)?(?:.* for)?) ?([A-Za-z_]+)")
MEMBER = re.compile(r"^    (pub (?:const )?fn [^{]*|pub const [^=]*|pub \w+: .*(?=,))", re.M)
VARIANT = re.compile(r"^    ([A-Z]\w*(?:\(.*\)| \{[^}]*\})?)", re.M)


def source(path):
    return re.sub(r"^ *//.*\n", "", path.read_text(), flags=re.M)


def one_line(text):
    text = " ".join(text.split())
    return re.sub(r"(?<=\() |, (?=\))|,(?= \})|,$", "", text)


def items(folder, private=()):
    """A line for each item that `mod.rs` defines or exports, and for each of its members."""
    root = source(folder / "mod.rs")
    exports = " ".join(re.findall(r"^pub use .*::([^;]*);", root, re.M))
    own = [NAME.match(head)[1] for _, head, _ in ITEM.findall(root) if "pub use" not in head]
    public = {*re.findall(r"\w+", exports), *own} - {*private}
    lines = set(re.findall(r"^pub use hcclang_.*(?=;)", root, re.M))
    for path in folder.rglob("*.rs"):
        for attributes, head, block in ITEM.findall(source(path)):
            if head.startswith("pub use") or (name := NAME.match(head)[1]) not in public:
                continue
            if head.startswith("pub") or " for " in head:
                kept = re.findall(r"#\[(?:derive|non_exhaustive).*", attributes)
                head = re.sub(r"\((?!pub ).*\)", "(..)", head) if "pub struct" in head else head
                lines.add(f"{name}: {one_line(' '.join([*kept, head]))}")
            members = (VARIANT if head.startswith("pub enum") else MEMBER).findall(block)
            lines.update(f"{name}:: {one_line(member)}" for member in members)
    return sorted(lines)
