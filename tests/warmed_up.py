"""For a fork server: once it has imported this, its children find loaded all that a batch run needs."""

from tempfile import TemporaryDirectory

from batch_service import BatchService
from support import run

with TemporaryDirectory() as root, BatchService() as service:
    flags = "--model_name", "m", "--base_url", service.url, "--batch", "--limit", "1"
    run("BaseCallApi.py", "--root", root, *flags)
