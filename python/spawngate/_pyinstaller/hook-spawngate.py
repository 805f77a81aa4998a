"""What a frozen application needs, and no `import` names."""

import os
import sys

_package = os.path.dirname(os.path.dirname(os.path.abspath(__file__)))

binaries = [] if sys.platform == "win32" else [(os.path.join(_package, "_spawngate_launcher"), "spawngate")]
