"""Check a model on the installed onnxruntime, with a fault planted in it."""

import sys

import registry


def result_with(path, fault):
    settings = registry.Settings(python=sys.executable, options={"fault": fault})
    check = registry.ModelCheck(path, backends=["planted"])
    return registry.check_model([check], settings=settings).results[0]
