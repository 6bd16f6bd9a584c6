import pytest
from imported import Runner


@pytest.fixture(name="runner", scope="session")
def start_runner(tmp_path_factory: pytest.TempPathFactory):
    runner = Runner(tmp_path_factory.mktemp("runner"))
    yield runner
    runner.close()
