# docker build -f packaging/Dockerfile -t profbpf .
ARG BASE=debian:12-slim

FROM $BASE AS build
RUN apt-get update && apt-get install -y --no-install-recommends make
COPY . /source
WORKDIR /source
RUN packaging/dependencies install build && make install PREFIX=/usr DESTDIR=/installed && \
    strip /installed/usr/bin/profbpf

FROM $BASE
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates libbpf1 libcurl4 \
        libdw1 libmicrohttpd12 libncursesw6 libprotobuf-c1 libsqlite3-0 libyajl2 libzydis4.0 \
        libinih1 libutf8proc2 && \
    rm -rf /var/lib/apt/lists/*
COPY --from=build /installed /
VOLUME /var/lib/profbpf
ENTRYPOINT ["profbpf"]
CMD ["daemon", "--config", "/etc/profbpf/profbpf.conf"]
