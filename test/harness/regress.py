"""Runs `make installcheck` on a throwaway cluster that does not preload the extension.

Arguments name the tests to run; the default is all. Results are left in results/.
"""

import sys

from harness.cluster import Cluster
from harness.installation import Installation, own_pg_config
from harness.workspace import CHECKOUT, workspace


def installcheck(installation: Installation, tests: list[str]) -> str:
    """Returns pg_regress's report, or raises with it and the differences."""
    cluster = Cluster(installation, {"shared_preload_libraries": ""}).start()
    options = f"--host={cluster.directory} --port={cluster.port} --user=postgres"
    arguments = [f"EXTRA_REGRESS_OPTS={options}"]
    if tests:
        arguments.append(f"REGRESS={' '.join(tests)}")
    try:
        return installation.make(CHECKOUT, "installcheck", *arguments)
    except RuntimeError as error:
        differences = CHECKOUT / "regression.diffs"
        detail = differences.read_text(errors="replace") if differences.exists() else ""
        raise RuntimeError(f"{detail}{error}") from None
    finally:
        cluster.destroy()


if __name__ == "__main__":
    with workspace() as directory:
        try:
            installation = Installation.create(directory, own_pg_config())
            print(installcheck(installation, sys.argv[1:]))
        except RuntimeError as failure:
            sys.exit(str(failure))
