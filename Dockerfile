ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
WORKDIR /build
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
# The environment gets no pip of its own, since nothing is installed at run time.
RUN python -m venv --without-pip /opt/taintwise
RUN python -m pip --python /opt/taintwise/bin/python install --no-cache-dir --constraint constraints.txt .

FROM ${PYTHON_IMAGE}
COPY --from=build /opt/taintwise /opt/taintwise
ENV PATH=/opt/taintwise/bin:$PATH
# A number, so that the kubelet can verify runAsNonRoot.
USER 65532:65532
ENTRYPOINT ["taintwise"]
CMD ["--help"]
