FROM debian:12-slim AS build
COPY . /src
RUN /src/scripts/package deb

FROM debian:12-slim
# A fixed number, so that an orchestrator can tell that the user is not root.
RUN useradd --uid 10001 --user-group --home-dir /var/lib/tapegate --shell /usr/sbin/nologin tapegate
COPY --from=build /src/build/dist/*.deb /tmp/
RUN apt-get update && apt-get install -y --no-install-recommends /tmp/*.deb && rm -rf /tmp/*.deb /var/lib/apt/lists
USER 10001
ENV TAPEGATE_CONFIG=/etc/tapegate/tapegate.yaml TAPEGATE_LISTEN=:8788 TAPEGATE_ADMIN_LISTEN=:8789
VOLUME /var/lib/tapegate
EXPOSE 8788 8789
ENTRYPOINT ["tapegate"]
CMD ["serve"]
