module gopull

go 1.23
