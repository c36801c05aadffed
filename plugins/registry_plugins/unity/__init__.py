"""Unity's inference packages. They run only inside Unity, so they are static backends."""

from functools import partial

from registry.hooks import Option, StaticBackend, StaticRelease, StaticTarget, hookimpl

ML_AGENTS_OPTION = "ml-agents"
BARRACUDA = "com.unity.barracuda"
SENTIS = "com.unity.sentis"
_PACKAGES = {
    "barracuda": (BARRACUDA, "Unity's Barracuda"),
    "sentis": (SENTIS, "Unity's Sentis"),
    "inference-engine": ("com.unity.ai.inference", "Unity's Inference Engine"),
}


@hookimpl
def registry_backends() -> list[StaticBackend]:
    option = Option(default="auto", help="The version of the ML-Agents package that loads a policy")
    return [
        StaticBackend(
            name=name,
            distribution=package,
            summary=summary,
            options={ML_AGENTS_OPTION: option},
            documented=partial(_documented, package),
            releases=partial(_releases, package),
        )
        for name, (package, summary) in _PACKAGES.items()
    ]


def _documented(package: str) -> list[str]:
    from registry_plugins.unity.table import documentation

    return list(documentation(package))


def _releases(package: str, target: StaticTarget) -> list[StaticRelease]:
    from registry_plugins.unity.releases import find_releases

    return find_releases(package, target)
