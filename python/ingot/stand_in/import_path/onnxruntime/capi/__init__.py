from ingot.stand_in import real as _real

__path__ += _real.subfolders(__name__)
