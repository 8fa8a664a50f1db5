import os
import re

import pytest
from hypothesis import settings

pytest_plugins = ["tests.support.browsers", "tests.support.databases", "tests.support.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

_AMBIENT = re.compile(r"OPBOARD_(?!TEST_)|GITHUB_|CI_|BUILDKITE_|CIRCLE_|CHANGE_|BRANCH_NAME$|GIT_COMMIT$")


@pytest.fixture(autouse=True, scope="session")
def own_environment(tmp_path_factory):
    """The developer's and the CI system's settings reach no test, and no test reaches their spool."""
    with pytest.MonkeyPatch.context() as patch:
        for name in filter(_AMBIENT.match, list(os.environ)):
            patch.delenv(name)
        patch.setenv("OPBOARD_SPOOL", str(tmp_path_factory.mktemp("spool")))
        yield
