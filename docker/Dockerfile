# Build from the repository's root: docker build -f docker/Dockerfile -t mship .
FROM node:22-bookworm-slim AS node

FROM rust:1.95-bookworm AS build
COPY --from=node /usr/local /usr/local
WORKDIR /source
COPY . .
RUN MSHIP_REQUIRE_APP=1 cargo build --release --locked && mkdir /empty

FROM gcr.io/distroless/cc-debian12:nonroot
COPY --from=build /source/target/release/mship /usr/local/bin/mship
# A new volume takes its owner from the folder that it is mounted on.
COPY --from=build --chown=nonroot:nonroot /empty /state
COPY --from=build --chown=nonroot:nonroot /empty /workspace
COPY --from=build --chown=nonroot:nonroot /empty /app
ENV MSHIP_HOME=/state/mship
WORKDIR /workspace
USER nonroot
ENTRYPOINT ["/usr/local/bin/mship"]
CMD ["serve"]
