"""Gradio's client, for tests of a server's endpoints."""

import os
from unittest.mock import patch

from gradio_client import Client


def quiet_client(url, **options):
    """It reports its use to its makers unless both the argument and the variable forbid that."""
    with patch.dict(os.environ, GRADIO_ANALYTICS_ENABLED="False"):
        client = Client(url, verbose=False, analytics_enabled=False, **options)
    assert not client.analytics_enabled
    return client
