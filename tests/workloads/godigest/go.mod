module godigest

go 1.19
