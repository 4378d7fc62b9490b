#!/bin/sh
# embed.sh NAME FILE...: print C that defines the files, joined, as the string NAME.
#
# An SVG cannot load JavaScript modules, so they become one script, without their imports and
# exports: list each after those that it imports, and keep their top-level names distinct.
set -eu
echo "const char $1[] = {"
shift
sed -e '/^import .*;$/d' -e '/^import /,/;$/d' -e 's/^export //' "$@" |
    od -An -v -td1 | sed 's/ *\(-*[0-9][0-9]*\)/\1,/g'
echo "0};"
