#compdef profbpf
# It asks the program for its options, and so never falls behind them.

local -a known=(record report diff top dump doctor daemon ctl)
local chosen=record separator=${words[(i)--]}

(( CURRENT > 2 && ${known[(Ie)$words[2]]} )) && chosen=$words[2]
if (( separator < CURRENT )); then
	shift $separator words
	(( CURRENT -= separator ))
	_normal
elif [[ $words[CURRENT-1] == (-p|--pid) ]]; then
	_pids
elif [[ $PREFIX == -* ]]; then
	compadd -- ${(f)"$($words[1] $chosen --completions=-)"}
elif [[ $words[CURRENT-1] == --* ]]; then
	compadd -- ${(f)"$($words[1] $chosen --completions=$words[CURRENT-1])"} || _files
elif (( CURRENT == 2 )); then
	compadd -a known
elif [[ $words[CURRENT-1] == ctl ]]; then
	compadd status pause resume stop add remove
else
	_files
fi
