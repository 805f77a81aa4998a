shims=$HOME/.local/share/spawngate-shims
mkdir -p "$shims"
install docs/examples/shim.sh "$shims/.shim"
for tool in make cargo pytest cc c++ gcc g++; do ln -sf .shim "$shims/$tool"; done
export PATH="$shims:$PATH"
spawngate limit jobs cpus
