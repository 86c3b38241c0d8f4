# shellcheck shell=bash
# It asks the program for its options, and so never falls behind them.

_profbpf() {
	local word=${COMP_WORDS[COMP_CWORD]} before=${COMP_WORDS[COMP_CWORD - 1]} choices=
	local commands="record report diff top dump doctor daemon ctl" command=record

	[[ $COMP_CWORD -gt 1 && " $commands " == *" ${COMP_WORDS[1]} "* ]] && command=${COMP_WORDS[1]}
	if [[ " ${COMP_WORDS[*]:1:COMP_CWORD-1} " == *" -- "* ]]; then
		[[ $before == -- ]] && mapfile -t COMPREPLY < <(compgen -c -- "$word")
		return 0
	elif [[ $before == -p || $before == --pid ]]; then
		choices=$(cd /proc && echo [0-9]*)
	elif [[ $word == -* ]]; then
		choices=$("$1" "$command" --completions=-)
	elif [[ $before == --* ]]; then
		choices=$("$1" "$command" --completions="$before")
	elif [[ $COMP_CWORD == 1 ]]; then
		choices=$commands
	elif [[ $before == ctl ]]; then
		choices="status pause resume stop add remove"
	fi
	mapfile -t COMPREPLY < <(compgen -W "$choices" -- "$word")
}

complete -o default -F _profbpf profbpf
