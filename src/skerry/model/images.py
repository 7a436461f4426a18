"""An image's name, in the parts that a registry knows it by."""

from dataclasses import dataclass

DOCKER_HUB = "docker.io"


@dataclass(frozen=True)
class Reference:
    registry: str
    repository: str
    tag: str = ""
    digest: str = ""

    @classmethod
    def parse(cls, text: str) -> "Reference":
        """By Docker's rules: `ubuntu` is `docker.io/library/ubuntu:latest`."""
        name, _, digest = text.removeprefix("docker://").partition("@")
        registry, _, path = name.partition("/")
        if not path or not ("." in registry or ":" in registry or registry == "localhost"):
            registry, path = DOCKER_HUB, name
        repository, _, tag = path.partition(":")
        if registry == DOCKER_HUB and "/" not in repository:
            repository = f"library/{repository}"
        return cls(registry, repository, tag or ("" if digest else "latest"), digest)

    def __str__(self) -> str:
        """A digest outranks a tag, and skopeo and apptainer refuse the two together."""
        version = f"@{self.digest}" if self.digest else f":{self.tag}"
        return f"{self.registry}/{self.repository}{version}"
