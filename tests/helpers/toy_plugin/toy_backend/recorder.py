def watch(toy_runtime, tap):
    tap.after(toy_runtime, "load", lambda session, path: tap.bind(session, tap.loaded(path, {})))
    tap.runs(toy_runtime, "run", lambda session, inputs, *rest: inputs)
