import pytest


@pytest.fixture(scope="module")
def under_later_triton(measured, later_triton):
    def run(*files, **options):
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("PYTHONPATH", str(later_triton))
            return measured(*files, **options)

    return run
