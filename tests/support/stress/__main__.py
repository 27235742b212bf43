import faulthandler
import importlib
import signal
import sys

if __name__ == "__main__":
    faulthandler.enable()
    faulthandler.register(signal.SIGTERM, chain=True)  # Shows where a scenario hangs.
    module, _, name = sys.argv[1].partition(".")
    getattr(importlib.import_module(f"support.stress.{module}"), name)(int(sys.argv[2]))
