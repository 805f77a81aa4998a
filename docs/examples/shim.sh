#!/bin/sh
# Runs the next tool of this name on PATH under the cap.
tool=${0##*/}
case $tool in
    cc | c++ | gcc | g++ | clang | clang++) jobs= ;;
    *) jobs=--jobs=1..cpus ;;
esac
set -f
IFS=:
for folder in $PATH; do
    if [ -f "$folder/$tool" ] && [ -x "$folder/$tool" ] && ! [ "$folder/$tool" -ef "$0" ]; then
        exec spawngate run $jobs -- "$folder/$tool" "$@"
    fi
done
echo "$tool: not found" >&2
exit 127
