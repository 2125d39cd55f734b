FROM python:3.13-slim
WORKDIR /src
COPY pyproject.toml constraints.txt README.md LICENSE ./
COPY src src
RUN pip install --no-cache-dir --constraint constraints.txt '.[postgres]' \
    && useradd --create-home --uid 10001 skillgrove \
    && install -d -o skillgrove -m 700 /data
USER skillgrove
WORKDIR /data
ENV SKILLGROVE_HOST=0.0.0.0 SKILLGROVE_DATA_DIR=/data SKILLGROVE_LOG_FORMAT=json
VOLUME /data
EXPOSE 8750
HEALTHCHECK --interval=10s --start-period=60s \
    CMD ["python", "-c", "import urllib.request as web; web.urlopen('http://127.0.0.1:8750/readyz', timeout=5)"]
ENTRYPOINT ["skillgrove"]
CMD ["serve"]
