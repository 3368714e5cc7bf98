#!/bin/sh
# Installs revl outside the checkout from a wheel, an sdist and a git URL, on each given Python,
# and runs the quickstart and the tutorial. For those it hides any installed PostgreSQL, which takes
# root. With --lowest it then runs the tests on the lowest declared versions.
#
#     tests/packaging/matrix.sh [--lowest] python3.11 python3.14
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)
lowest=; if [ "${1-}" = --lowest ]; then lowest=1; shift; fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
export REVL_STATE_DIR="$work/state"
cd "$work"

"$1" -m venv tools
tools/bin/pip install -q build
tools/bin/python -m build --outdir dist "$root" > build.log
cp -R "$root/examples/quickstart" .

without_postgres() {
    unshare --mount sh -c 'for folder in /usr/lib/postgresql /usr/share/postgresql-common; do
        [ ! -d $folder ] || mount -t tmpfs none $folder || exit; done
        ! psql --version 2> /dev/null && exec "$@"' sh "$@"
}

for python; do
    for source in dist/*.whl dist/*.tar.gz "git+file://$root"; do
        "$python" -m venv --clear env
        env/bin/pip install -q "$source"
        env/bin/revl run -q -f quickstart -- python3 quickstart/demo.py > out
        grep -q "order 2" out
        env/bin/pip install -q pytest pytest-timeout pytest-xdist
        without_postgres env/bin/pytest -q -n0 -p no:cacheprovider "$root/tests/manual/test_pages.py" \
            -k tutorial | grep "1 passed"
        echo "ok: $(env/bin/python -V), $source"
    done
done

if [ -n "$lowest" ]; then
    "$1" -m venv --clear env
    env/bin/python - "$root/pyproject.toml" > lowest.txt <<'PYTHON'
import sys, tomllib
project = tomllib.load(open(sys.argv[1], "rb"))["project"]
extras = map(project["optional-dependencies"].get, ["langgraph", "openai-agents", "pydantic-ai"])
for requirement in sum(extras, project["dependencies"]):
    print(requirement.split(",")[0].replace(">=", "=="))
PYTHON
    env/bin/pip install -q -c lowest.txt "${root}[test]"
    cat lowest.txt
    cd "$root" && "$work/env/bin/pytest" -q -p no:cacheprovider
fi
