"""Where the baselines of snapshots are kept."""

from pathlib import Path

from rimm_compiler.paths import cache_dir, locked, state_dir, write_atomically

NAME = "snapshots.sqlite"


def snapshot_oracle() -> Path:
    """The Oracle in the user's state folder. One that lies in the cache is moved there."""
    folder = state_dir()
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    cache = cache_dir()
    with locked(folder / f"{NAME}.lock"):
        if (cache / NAME).exists() and not (folder / NAME).exists():
            # The log holds the newest baselines. The file comes last, so a crash loses neither.
            for name in (f"{NAME}-wal", NAME):
                if (cache / name).exists():
                    write_atomically(folder / name, (cache / name).read_bytes(), 0o600)
            for suffix in ("", "-wal", "-shm"):
                (cache / f"{NAME}{suffix}").unlink(missing_ok=True)
    return folder / NAME
