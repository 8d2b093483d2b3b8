#!/usr/bin/env bash
# Runs each fuzz target in turn: ./fuzz.sh [TIME [PATTERN [go test's flags]]], as in ./fuzz.sh 5m Token.
# An input that fails is saved in its package's testdata/, where ./test.sh runs it from then on.
set -euo pipefail
cd "$(dirname "$0")"
time=${1:-20s} pattern=${2:-.} failed=0
shift $(($# < 2 ? $# : 2))

while IFS=: read -r file target; do
	[[ $target =~ $pattern ]] || continue
	package=$(dirname "$file")
	# Left to itself, Go spends up to a minute on shortening each new input.
	if log=$(CGO_ENABLED=0 go test "$package" -run '^$' -fuzz "^$target\$" -fuzztime "$time" -fuzzminimizetime 20x "$@" 2>&1); then
		echo "ok   $package $target $(grep -o 'execs: [0-9]*' <<<"$log" | tail -1)"
	else
		printf 'FAIL %s %s\n%s\n' "$package" "$target" "$log"
		failed=1
	fi
done < <(grep -roP --include='*_test.go' '^func \KFuzz\w+' . | sort)
exit $failed
