"""Seeded damage to JSON, XML and short texts, which mostly keeps their structure."""

import copy
import json
import re
from xml.etree import ElementTree

EDGES = [0, 1, 2, 3, -1, 255, 256, 65535, 65536]
EDGES += [2**power + off for power in (31, 32, 48, 62, 63, 64) for off in (-1, 0, 1)]
ODD = [None, True, "", " ", "x", "环\n", 0.5, 1e308, 1e-320, "nan", "inf", [], {}, [[]], [None]]
TOKEN = re.compile(r"\d+|[^\W\d]+|.", re.DOTALL)


def of_number(rng, number):
    return rng.choice([rng.choice(EDGES), number + 1, number - 1, number * 2, rng.randrange(4)])


def of_text(rng, text, others):
    """One token changed, lost or repeated, or a piece of one of `others` put in."""
    tokens = TOKEN.findall(text) or [""]
    numbers = [at for at, token in enumerate(tokens) if token.isdecimal()]
    at = rng.randrange(len(tokens))
    match rng.randrange(8):
        case 0:
            del tokens[at]
        case 1:
            tokens[at:at] = tokens[at : at + rng.randint(1, 4)] * rng.choice([1, 2, 300])
        case 2:
            tokens[at] = rng.choice([*TOKEN.findall(rng.choice(others)), "é", "²", "9" * 40])
        case _ if numbers:
            at = rng.choice(numbers)
            tokens[at] = str(of_number(rng, int(tokens[at][:30])))
        case _:
            return rng.choice(others)
    return "".join(tokens)


def _places(value):
    """Each container under a JSON value, with each of its keys."""
    keys = range(len(value)) if isinstance(value, list) else value
    for key in keys if isinstance(value, list | dict) else ():
        yield value, key
        yield from _places(value[key])


def of_json(rng, text):
    top = json.loads(text)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        if not (places := [*_places(top)]):
            break
        # By name first, so that a key of the header is hit as often as one of every step.
        name = rng.choice(sorted({key if isinstance(key, str) else "" for _, key in places}))
        alike = [at for at in places if at[1] == name or (not name and isinstance(at[1], int))]
        (holder, key), (other_holder, other_key) = rng.choice(alike), rng.choice(alike)
        value, other = holder[key], copy.deepcopy(other_holder[other_key])
        match rng.randrange(10):
            case 0:
                del holder[key]
            case 1:
                holder[key] = rng.choice([*copy.deepcopy(ODD), *EDGES[-4:], "<deep>"])
            case 2:
                holder[key], other_holder[other_key] = other, copy.deepcopy(value)
            case _ if isinstance(value, bool):
                holder[key] = not value
            case _ if isinstance(value, int):
                holder[key] = of_number(rng, value)
            case _ if isinstance(value, str):
                holder[key] = of_text(rng, value, [str(at[key]) for at, key in alike])
            case _ if isinstance(holder, list):
                holder.insert(key, other)
            case _ if isinstance(value, list) and value:
                value.insert(0, value.pop(rng.randrange(len(value))))
    return json.dumps(top).replace('"<deep>"', "[" * 20_000 + "]" * 20_000)


def of_xml(rng, text):
    top = ElementTree.fromstring(text)
    for _ in range(rng.choice([1, 1, 1, 2, 3])):
        parent = rng.choice([one for one in top.iter() if len(one)] or [top])
        names = sorted({name for one in top.iter() for name in one.attrib})
        name = rng.choice(names)
        alike = [one for one in top.iter() if name in one.attrib]
        one, children = rng.choice(alike), [*parent] or [ElementTree.SubElement(parent, "x")]
        match rng.randrange(12):
            case 0:
                parent.remove(rng.choice(children))
            case 1:
                parent.insert(rng.randrange(len(parent)), copy.deepcopy(rng.choice(children)))
            case 2 | 3:
                parent.remove(moved := rng.choice(children))
                parent.insert(rng.randint(0, len(parent)), moved)
            case 4:
                del one.attrib[name]
            case 5:
                rng.choice(children).set(name, one.get(name))
            case 6:
                value = of_text(rng, one.get(name), names)
                for same in [each for each in alike if each.get(name) == one.get(name)]:
                    same.set(name, value)
            case _:
                one.set(name, of_text(rng, one.get(name), [each.get(name) for each in alike]))
    return ElementTree.tostring(top, encoding="unicode")


def of_file(rng, text):
    return (of_xml if text.lstrip().startswith("<") else of_json)(rng, text)
