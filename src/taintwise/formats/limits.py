"""The limits on input size, time and memory. Each is far above what the largest cluster needs."""

MAX_JSON_BYTES = 8 * 2**30  # read in place, one object at a time
MAX_TEXT_BYTES = 2**30  # YAML, `describe` output and UTF-16, which are held in memory
MAX_OBJECT_BYTES = 64 * 2**20  # one JSON object in a List; etcd stores at most 1.5 MiB
MAX_DEPTH = 200
MAX_ALIASED_VALUES = 1_000_000  # that aliases may add to one YAML file
MAX_RENDER_SECONDS = 120  # for one chart or kustomization
RENDER_MEMORY_BYTES = 768 * 2**20  # for helm or kustomize, on a small input
RENDER_MEMORY_PER_INPUT_BYTE = 128  # a large input gets more
MAX_PROGRAM_MEMORY_BYTES = 4 * 2**30  # for any program that taintwise starts
MAX_PROGRAM_OUTPUT_BYTES = 64 * 2**20
MAX_STAGED_BYTES = 2**28  # of the files of one chart or kustomization
MAX_CHART_ENTRIES = 20_000  # files and folders of one chart, counted again for each link that leads to them
MAX_SUBCHARTS = 1_000  # of one chart, at all levels
MAX_DOWNLOAD_SECONDS = 600  # for one step of `pull`
MAX_RELEASES = 20_000  # of one cluster
MAX_RELEASE_LEVELS = 20  # of releases that declare releases

TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
TOO_LARGE_FOR_TEXT = f"the input is larger than {MAX_TEXT_BYTES // 2**30} GiB; only JSON in UTF-8 can be that large"


def depth_of(data: object) -> int:
    """Return how deeply lists and dicts are nested in the data. A scalar has depth 0."""
    # Going level by level avoids recursion, which data that is too deep would exhaust.
    depth = 0
    level = [data]
    while containers := [value for value in level if isinstance(value, dict | list)]:
        depth += 1
        level = []
        for container in containers:
            level.extend(container.values() if isinstance(container, dict) else container)
    return depth
