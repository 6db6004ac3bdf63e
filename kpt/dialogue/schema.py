"""Slots, and the schema files that describe them."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from kpt.documents import read_json, read_yaml
from kpt.errors import InputError, listing
from kpt.knowledge.names import readable

MOST_SLOTS_A_DOMAIN = 200


class Slot(NamedTuple):
    name: str
    """Its key in a state."""
    domain: str = ""
    description: str = ""
    values: tuple[str, ...] = ()
    """What a categorical slot chooses from. Without any, the slot points at words of the dialogue."""

    @property
    def fields(self) -> dict[str, str]:
        """What a template may say about it."""
        # Services are numbered, as in Hotels_2.
        domain = readable(re.sub(r"_\d+$", "", self.domain))
        slot = readable(self.name.removeprefix(f"{self.domain}-"))
        return {"domain": domain, "slot": slot, "description": self.description or slot}


Schema = str | os.PathLike[str] | Mapping[str, Any] | Iterable[Any]


def read_schema(schema: Schema) -> tuple[Slot, ...]:
    """Read a file, what such a file holds, slots, or a list of any of these."""
    slots = tuple(dict.fromkeys(_slots(schema, "The schema")))
    if not slots:
        raise InputError("The schema has no slots; give each domain at least one.")
    if twice := [name for name, count in Counter(s.name for s in slots).items() if count > 1]:
        raise InputError(
            f"The schema defines {listing(twice)} in two ways; give each slot a name of its own, "
            "such as 'domain-slot'."
        )
    return slots


def by_domain(slots: Iterable[Slot]) -> dict[str, tuple[Slot, ...]]:
    domains: dict[str, list[Slot]] = {}
    for slot in slots:
        domains.setdefault(slot.domain, []).append(slot)
    for domain, own in domains.items():
        if len(own) > MOST_SLOTS_A_DOMAIN:
            raise InputError(
                f"The domain {domain!r} has {len(own)} slots, over the limit of "
                f"{MOST_SLOTS_A_DOMAIN}; split it into several."
            )
    return {domain: tuple(own) for domain, own in domains.items()}


def full_name(domain: str, slot: str) -> str:
    return slot if slot.startswith(f"{domain}-") else f"{domain}-{slot}"


def _slots(schema: Any, where: str) -> Iterator[Slot]:
    if isinstance(schema, Slot):
        yield schema
    elif isinstance(schema, str | os.PathLike) and where == "The schema":
        path = os.fspath(schema)
        yield from _slots((read_json if ".json" in Path(path).suffixes else read_yaml)(path), path)
    elif isinstance(schema, Mapping) and "service_name" in schema:
        yield from _service(schema, f"{where}, service {schema['service_name']!r}")
    elif isinstance(schema, Mapping):
        for domain, slots in schema.items():
            if not isinstance(slots, Mapping) or isinstance(slots.get("values"), list | tuple):
                raise InputError(
                    f"{where}, domain {domain!r}: expected its slots, each with a description; "
                    'write it like {"pizza": {"size": "size of the pizza"}}.'
                )
            for name, meaning in slots.items():
                yield _own_slot(str(name), str(domain), meaning, f"{where}, slot {name!r}")
    elif isinstance(schema, Iterable) and not isinstance(schema, str):
        for part in schema:
            yield from _slots(part, where)
    else:
        raise InputError(f"{where} is no schema: expected a mapping from domain to its slots.")


def _own_slot(name: str, domain: str, meaning: Any, where: str) -> Slot:
    if not isinstance(meaning, Mapping):
        meaning = {"values" if isinstance(meaning, list | tuple) else "description": meaning}
    if unknown := [key for key in meaning if key not in ("description", "values")]:
        raise InputError(f"{where} has {listing(unknown)}; use 'description' and 'values'.")
    values = meaning.get("values") or ()
    if not isinstance(values, list | tuple):
        raise InputError(f"{where}: its values must be a list, but are {values!r}.")
    return Slot(name, domain, str(meaning.get("description") or ""), tuple(map(str, values)))


def _service(service: Mapping[str, Any], where: str) -> Sequence[Slot]:
    """The SGD layout. It also lists slots that only the system fills, which no state holds."""
    domain = service["service_name"]
    try:
        tracked = {
            name
            for intent in service.get("intents", [])
            for name in [*intent["required_slots"], *intent["optional_slots"]]
        }
        return [
            Slot(
                full_name(domain, slot["name"]),
                domain,
                slot["description"],
                tuple(map(str, slot["possible_values"])) if slot["is_categorical"] else (),
            )
            for slot in service["slots"]
            if slot["name"] in tracked or not service.get("intents")
        ]
    except KeyError as error:
        raise InputError(f"{where} lacks the key {error}; add it.") from error
    except (TypeError, AttributeError) as error:
        raise InputError(f"{where} does not follow the SGD layout ({error}).") from error
