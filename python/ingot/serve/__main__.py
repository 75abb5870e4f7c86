import sys

try:
    from ._command import main
except ModuleNotFoundError as error:
    sys.exit(f"the server needs {error.name}: pip install 'ingot-engine[serve]'")

sys.exit(main())
