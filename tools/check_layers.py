"""Checks that a folder of src/ includes only those before it, and that libraries stay in theirs."""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

LAYERS = ["compat.h", "base", "shmem", "kafka", "decode", "catalog", "fdw", "stream", "worker"]
LAYERS += ["rollup", "api", "init.c"]

# What only one layer may mention.
CONFINED = {
    r"#\s*include <librdkafka/": "kafka",
    r"#\s*include <jansson": "base",
    r"#\s*(el)?if.*PG_VERSION_NUM": "compat.h",
}


def faults(source: Path) -> Iterator[str]:
    for file in sorted(source.rglob("*.[ch]")):
        layer = file.relative_to(source).parts[0]
        if layer not in LAYERS:
            yield f"{file}: {layer} is not among the layers of {__file__}"
            continue
        for number, line in enumerate(file.read_text().splitlines(), 1):
            if include := re.match(r'#\s*include "(?:\.\./)?([^"]+)"', line):
                # PostgreSQL has a catalog/ of its own, so go by the files that exist.
                used = Path(include[1]).parts[0]
                if (source / include[1]).exists() and used in LAYERS[LAYERS.index(layer) + 1 :]:
                    yield f"{file}:{number}: {layer} may not include {used}"
            for pattern, owner in CONFINED.items():
                if layer != owner and re.match(pattern, line):
                    yield f"{file}:{number}: this belongs in {owner}"


if __name__ == "__main__":
    sys.exit("\n".join(faults(Path("src"))) or None)
