from tests.integration.conftest import config, data, no_figures

__all__ = ["config", "data", "no_figures"]
