from pathlib import Path

ROOT = Path(__file__).parents[2]
STORED_FILES = ROOT / "tests" / "data"
ORIENTED_MODEL = ROOT / "data" / "weights" / "oriented.safetensors"
