"""Lists the files that a step's `inputs` name."""

import errno
import glob
import os
import stat

# A file's name from the step's folder, and what tells that it is unchanged without reading it:
# mode, size, inode, and the times of its last write and of its last change of any kind.
Listing = dict[str, tuple[int, int, int, int, int]]


def is_glob(pattern: str) -> bool:
    return any(character in pattern for character in "*?[")


def list_input(folder: str, pattern: str, left_out: frozenset[str]) -> Listing:
    """Links are followed, as a command would follow them. Raises OSError.

    `left_out` are the paths that the step itself creates.
    """
    if os.path.lexists(os.path.join(folder, pattern)):
        names = [pattern]
    elif is_glob(pattern):
        names = glob.glob(pattern, root_dir=folder, recursive=True, include_hidden=True)
    else:
        raise FileNotFoundError(errno.ENOENT, "it does not exist", pattern)
    listing: Listing = {}
    beneath = tuple(f"{path}/" for path in left_out)
    for name in map(os.path.normpath, names):
        if name not in listing and name not in left_out and not name.startswith(beneath):
            _add(listing, folder, name, left_out, ())
    return listing


def _add(
    listing: Listing, folder: str, name: str, left_out: frozenset[str], above: tuple[object, ...]
) -> None:
    path = os.path.join(folder, name)
    try:
        seen = os.stat(path)
    except OSError as error:
        if error.errno not in (errno.ENOENT, errno.ELOOP):
            raise
        listing[name] = (stat.S_IFLNK, 0, 0, 0, 0)  # it leads nowhere
        return
    if not stat.S_ISDIR(seen.st_mode):
        listing[name] = seen.st_mode, seen.st_size, seen.st_ino, seen.st_mtime_ns, seen.st_ctime_ns
        return
    listing[name] = (stat.S_IFDIR, 0, 0, 0, 0)
    if (identity := (seen.st_dev, seen.st_ino)) in above:  # a link to a folder that holds it
        return
    prefix, others = "" if name == "." else f"{name}/", []
    fd = os.open(path, os.O_RDONLY | os.O_DIRECTORY)
    try:
        for entry in os.scandir(fd):  # by descriptor, so the kernel looks up one name for each
            if (inner := prefix + entry.name) in left_out:
                continue
            if entry.is_file(follow_symlinks=False):
                one = entry.stat()
                listing[inner] = one[0], one[6], one[1], one.st_mtime_ns, one.st_ctime_ns
            else:
                others.append(inner)
    finally:
        os.close(fd)
    for inner in others:
        _add(listing, folder, inner, left_out, (*above, identity))
