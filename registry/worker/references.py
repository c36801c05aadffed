"""``"module:name"`` strings, by which the host names code that only a worker may import."""


def module_of(reference: str) -> str:
    return reference.partition(":")[0]


def place_in(reference: str, error: BaseException) -> str:
    """``" (file:line)"`` of the error's last step in the reference's top-level package, if any."""
    package, place, step = module_of(reference).partition(".")[0], "", error.__traceback__
    while step:
        if step.tb_frame.f_globals.get("__name__", "").partition(".")[0] == package:
            place = f" ({step.tb_frame.f_code.co_filename}:{step.tb_lineno})"
        step = step.tb_next
    return place
