# Turns a command's --help into its manual page, so that the two cannot drift apart.

function escaped(text) {
	gsub(/\\/, "\\e", text)
	gsub(/-/, "\\-", text)
	return "\\&" text
}

function section(title) {
	if (current != title)
		print ".SH " title
	current = title
}

BEGIN {
	print ".TH " toupper(name) " 1 \"\" \"profbpf " version "\""
	section("NAME")
	print name " \\- show where a program's time and memory go"
}

/^Mandatory or optional/ { getline; next }

/^$/ { in_option = 0; starts_paragraph = 1; next }

/^(Usage:|  or: )/ {
	section("SYNOPSIS")
	print escaped(substr($0, 8)) "\n.br"
	next
}

# A group's heading is indented by one, an option by two or six, and its text by 29.
/^ [^ ]/ {
	section("OPTIONS")
	print (starts_paragraph ? ".PP\n" : "") "\\fB" escaped(substr($0, 2)) "\\fR"
	starts_paragraph = 0
	next
}

/^(  -|      --)/ {
	section("OPTIONS")
	sub(/^ +/, "")
	match($0, /^(-., )?[^ ]+/)
	print ".TP\n\\fB" escaped(substr($0, 1, RLENGTH)) "\\fR"
	$0 = substr($0, RLENGTH + 1)
	in_option = 1
}

in_option {
	sub(/^ +/, "")
	if (length)
		print escaped($0)
	next
}

{
	section(current == "SYNOPSIS" || current == "DESCRIPTION" ? "DESCRIPTION" : "NOTES")
	print (starts_paragraph ? ".PP\n" : /^ / ? ".br\n" : "") escaped($0)
	starts_paragraph = 0
}

END {
	section("SEE ALSO")
	count = split(others, pages, " ")
	for (i = 1; i <= count; i++)
		if (pages[i] != name)
			print ".BR " pages[i] " (1),"
	print "and the manual in \\fIshare/doc/profbpf/docs\\fR."
}
