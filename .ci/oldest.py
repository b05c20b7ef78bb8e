"""Print the lowest version of each dependency that the extras allow, as a pin for pip."""

import re
import tomllib
from pathlib import Path

FOR_DEVELOPERS = ("docs", "test", "bench")

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
needs = [need for extra in extras if extra not in FOR_DEVELOPERS for need in extras[extra]]
floors = {}
for need in [*project["dependencies"], *needs]:
    if not need.startswith("streammetrics["):
        name, version = re.fullmatch(r"(.+)>=([\d.]+)", need).groups()
        floors[name] = max(floors.get(name, ()), tuple(map(int, version.split("."))))
print(*(f"{name}=={'.'.join(map(str, version))}" for name, version in floors.items()))
