# Brings the installer to a host and runs it. The host's sh reads this from its input, where the binary follows.
# So it is one command, which ends the shell: what is left of a copy that fails is never read as commands.
# $sum, $size and $sudo have been set.
{
	step() { printf 'lull-add: {"step":"%s"}\n' "$1"; }
	stage=
	trap '[ -z "$stage" ] || rm -rf "$stage"' EXIT
	trap 'exit 1' HUP INT PIPE TERM

	if [ "$(id -u)" = 0 ]; then
		sudo=
	elif [ -n "$sudo" ] && ! command -v sudo >/dev/null; then
		step no-sudo
		exit 1
	fi

	# A host that has this binary needs no copy.
	program=
	for file in /usr/local/bin/lull /usr/bin/lull "$HOME/.local/bin/lull" "/var/tmp/lull-$(id -u)/bin/lull"; do
		case $file in /var/tmp/*) [ -O "${file%/bin/lull}" ] && [ ! -h "${file%/bin/lull}" ] || continue ;; esac
		if [ -x "$file" ] && [ "$(sha256sum 2>/dev/null <"$file")" = "$sum  -" ]; then
			program=$file
			break
		fi
	done

	if [ -z "$program" ]; then
		for dir in "${TMPDIR:-/tmp}" /var/tmp "$HOME" /dev/shm; do
			stage=$(mktemp -d "$dir/lull-add.XXXXXX" 2>/dev/null) || continue
			program=$stage/lull
			free=$(df -Pk "$stage" 2>/dev/null | { read -r _ && read -r _ _ _ blocks _ && echo "$blocks"; })
			if [ "${free:-$size}" -gt $((size / 1024)) ] && echo >"$program" && chmod 700 "$program" && "$program"; then
				break
			fi 2>/dev/null
			rm -rf "$stage"
			stage=
		done
		if [ -z "$stage" ]; then
			step no-room
			exit 1
		fi
		step send
		head -c "$size" >"$program" && [ "$(wc -c <"$program")" -eq "$size" ] || exit 1
	fi

	# Sudo's prompt is a step too, and it reads the answer from the input.
	if [ -n "$sudo" ]; then
		sudo -H -S -p "$(step password)
" -- "$program" install-for-add 2>&1
	else
		"$program" install-for-add 2>&1
	fi
	exit
}
