"""Finding and masking likely credentials in text. Best effort, and never on the network."""

from tracekeep.secrets.detection import Finding, find
from tracekeep.secrets.masking import mask, mask_json, mask_value

__all__ = ["Finding", "find", "mask", "mask_json", "mask_value"]
