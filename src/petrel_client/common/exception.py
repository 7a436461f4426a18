"""Petrel's exceptions, and which of them each of Skerry's becomes."""

from skerry import storage


class Error(Exception):
    def __str__(self) -> str:
        return f"{type(self).__name__}({', '.join(map(str, self.args))})"


class ConfigError(Error): ...


class InvalidConfigError(ConfigError): ...


class ConfigFileNotFoundError(ConfigError): ...


class ConfigKeyTypeError(ConfigError): ...


class ConfigKeyValueError(ConfigError): ...


class ConfigItemNotFoundError(ConfigError): ...


class ConfigKeyNotFoundError(ConfigItemNotFoundError): ...


class ConfigSectionNotFoundError(ConfigItemNotFoundError): ...


class InvalidUriError(Error): ...


class InvalidS3UriError(InvalidUriError): ...


class InvalidBucketUriError(InvalidS3UriError): ...


class InvalidDfsUriError(InvalidUriError): ...


class InvalidMcUriError(InvalidUriError): ...


class InvalidClusterNameError(InvalidUriError): ...


class NoDefaultClusterNameError(InvalidUriError): ...


class RetriableError(Error): ...


class ClientError(Error): ...


class AccessDeniedError(ClientError): ...


class ContentTypeError(ClientError): ...


class RangeError(ClientError): ...


class MultipartError(ClientError): ...


class CacheError(ClientError): ...


class McClientError(CacheError): ...


class McTimeoutOccur(McClientError, RetriableError): ...


class McConnFailed(McClientError, RetriableError): ...


class S3ClientError(ClientError): ...


class InvalidAccessKeyError(S3ClientError): ...


class SignatureNotMatchError(S3ClientError): ...


class NetworkConnectionError(S3ClientError): ...


class ResourceNotFoundError(S3ClientError): ...


class ObjectNotFoundError(ClientError): ...


class S3ObjectNotFoundError(ObjectNotFoundError): ...


class NoSuchBucketError(S3ObjectNotFoundError): ...


class NoSuchKeyError(S3ObjectNotFoundError): ...


_BY_CODE: dict[str, type[Error]] = {
    "InvalidAccessKeyId": InvalidAccessKeyError,
    "SignatureDoesNotMatch": SignatureNotMatchError,
    "NoSuchBucket": NoSuchBucketError,
    "NoSuchKey": NoSuchKeyError,
}
_BY_CLASS: dict[type[OSError], type[Error]] = {
    storage.AccessDeniedError: AccessDeniedError,
    storage.NotFoundError: ObjectNotFoundError,
    storage.NetworkError: NetworkConnectionError,
    storage.TransientError: S3ClientError,
    storage.ObjectChangedError: S3ClientError,
    storage.CacheError: McConnFailed,
    storage.InvalidUriError: InvalidUriError,
    storage.ConfigError: InvalidConfigError,
}


def translate(error: storage.StorageError) -> Error:
    kind = _BY_CODE.get(error.code) or _BY_CLASS.get(type(error), ClientError)
    return kind(str(error))
