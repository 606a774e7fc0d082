"""The largest input that is read. Each is well above what real data has; data/README.md lists them."""

MAX_PIXELS = 10**10
MAX_BANDS = 512
MAX_BOXES = 200_000  # an image
MAX_JSON_BYTES = 512 * 2**20  # COCO's own training labels have 448 MiB
MAX_TEXT_BYTES = 64 * 2**20
MAX_YAML_BYTES = 2**20
MAX_SCALE = 64
