# From the top of the project: docker build -f server/packaging/Dockerfile -t tumble .
FROM debian:12-slim AS build
COPY . /source
WORKDIR /source
RUN ./dev package

FROM debian:12-slim
COPY --from=build /source/build/tumble_*.deb /tmp/
# Unlike a host, an image is shared, so it must not keep the secret that the package makes.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends /tmp/tumble_*.deb \
    && rm -r /var/lib/apt/lists/* /tmp/tumble_*.deb /etc/tumble/secret \
    && useradd --system --uid 7420 tumble \
    && install -d -o tumble -m 700 /data
USER 7420
ENV TUMBLE_LISTEN=0.0.0.0:7420 TUMBLE_HTTP=0.0.0.0:7421 TUMBLE_DATA=/data
VOLUME /data
EXPOSE 7420 7421
ENTRYPOINT ["tumble"]
CMD ["serve"]
