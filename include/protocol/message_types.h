/* Constants of the PostgreSQL frontend/backend protocol. Message types are named as in PostgreSQL's
 * libpq/protocol.h. */
#pragma once

/* Sent by the frontend. */
enum : char {
    PqMsg_Bind = 'B',
    PqMsg_Close = 'C',
    PqMsg_Describe = 'D',
    PqMsg_Execute = 'E',
    PqMsg_FunctionCall = 'F',
    PqMsg_Flush = 'H',
    PqMsg_Parse = 'P',
    PqMsg_Query = 'Q',
    PqMsg_Sync = 'S',
    PqMsg_Terminate = 'X',
    PqMsg_CopyFail = 'f',
    PqMsg_PasswordMessage = 'p',
    PqMsg_SASLInitialResponse = 'p',
    PqMsg_SASLResponse = 'p',
};

/* Sent by the backend. */
enum : char {
    PqMsg_ParseComplete = '1',
    PqMsg_BindComplete = '2',
    PqMsg_CloseComplete = '3',
    PqMsg_NotificationResponse = 'A',
    PqMsg_CommandComplete = 'C',
    PqMsg_DataRow = 'D',
    PqMsg_ErrorResponse = 'E',
    PqMsg_CopyInResponse = 'G',
    PqMsg_CopyOutResponse = 'H',
    PqMsg_EmptyQueryResponse = 'I',
    PqMsg_BackendKeyData = 'K',
    PqMsg_NoticeResponse = 'N',
    PqMsg_AuthenticationRequest = 'R',
    PqMsg_ParameterStatus = 'S',
    PqMsg_RowDescription = 'T',
    PqMsg_FunctionCallResponse = 'V',
    PqMsg_CopyBothResponse = 'W',
    PqMsg_ReadyForQuery = 'Z',
    PqMsg_NoData = 'n',
    PqMsg_PortalSuspended = 's',
    PqMsg_ParameterDescription = 't',
    PqMsg_NegotiateProtocolVersion = 'v',
};

/* Sent by both. */
enum : char {
    PqMsg_CopyDone = 'c',
    PqMsg_CopyData = 'd',
};

/* The first byte of a Describe or a Close. */
enum : char {
    TARGET_STATEMENT = 'S',
    TARGET_PORTAL = 'P',
};

/* The body of a ReadyForQuery. */
enum : char {
    TRANSACTION_STATUS_IDLE = 'I',
    TRANSACTION_STATUS_OPEN = 'T',
    TRANSACTION_STATUS_FAILED = 'E',
};

/* Field codes of an ErrorResponse or a NoticeResponse. */
enum : char {
    ERROR_FIELD_SEVERITY = 'S',
    ERROR_FIELD_SEVERITY_NONLOCALIZED = 'V',
    ERROR_FIELD_SQLSTATE = 'C',
    ERROR_FIELD_MESSAGE = 'M',
    ERROR_FIELD_HINT = 'H',
    ERROR_FIELD_ROUTINE = 'R',
};
