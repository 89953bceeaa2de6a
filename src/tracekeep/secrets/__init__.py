"""Finding and masking likely credentials in text. Best effort, and never on the network."""

from tracekeep.secrets import edition  # noqa: F401  # It notes which code is being loaded.
from tracekeep.secrets.detection import Finding, find
from tracekeep.secrets.masking import find_in_record, mask, mask_json, mask_record, mask_value

__all__ = ["Finding", "find", "find_in_record", "mask", "mask_json", "mask_record", "mask_value"]
