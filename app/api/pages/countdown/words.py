"""All that the countdown page says, in each language. The page's script gets the same words."""

# ruff: noqa: RUF001 (Chinese has full-width punctuation)

from typing import Any

ENGLISH: dict[str, Any] = {
    "name": "English",
    "tag": "en",
    "states": {
        "pending": {
            "title": "Waiting for payment",
            "hint": "Your order is held until the time runs out.",
        },
        "checking": {
            "title": "Checking payment",
            "hint": "Time is up. If you have just paid, please don't pay again.",
        },
        "processing": {
            "title": "Your payment is on its way",
            "hint": "It can take a few days. Your order is held, so please don't pay again.",
        },
        "mismatch": {
            "title": "The shop is checking a payment",
            "hint": "It differs from your order, which is held. Please don't pay again.",
        },
        "paid": {"title": "Paid", "hint": "Thank you! You can close this page."},
        "timeout": {
            "title": "Order cancelled",
            "hint": "The time to pay ran out. If you were charged, ask the shop for a refund.",
        },
        "cancelled": {
            "title": "Order cancelled",
            "hint": "There is nothing to pay. If you were charged, ask the shop for a refund.",
        },
        "missing": {
            "title": "We can't find this order",
            "hint": "The link may be incomplete or too old. Open it again from the shop.",
        },
        "unavailable": {
            "title": "Back in a moment",
            "hint": "We can't show your order just now. This page will try again by itself.",
        },
    },
    "left": "left to pay",
    "spoken": "{time} left to pay",
    "under_a_minute": "Less than a minute",
    "extended": "Extended: you have more time",
    "shortened": "Changed: you have less time",
    "offline": "Connection lost. Trying again…",
    "your_order": "Your order",
    "total": "Total",
    "received": "Received",
    "due": "Still to pay",
    "due_back": "Due back to you",
    "refunded": "Refunded",
    "back": "Back to the shop",
    "deadline": "Pay by",
    "number": "Order number",
    "pay": "Pay now",
    "still": "The time shown is from when this page loaded.",
    "refresh": "Refresh",
}

CHINESE: dict[str, Any] = {
    "name": "中文",
    "tag": "zh-Hans",
    "states": {
        "pending": {"title": "等待支付", "hint": "订单已为您保留，超时将自动取消。"},
        "checking": {"title": "正在确认支付结果", "hint": "时间已到。如您刚刚付款，请勿重复支付。"},
        "processing": {
            "title": "付款处理中",
            "hint": "到账可能需要几天，订单已保留，请勿重复支付。",
        },
        "mismatch": {
            "title": "商家正在核对付款",
            "hint": "付款与订单不完全一致，订单已保留，请勿重复支付。",
        },
        "paid": {"title": "支付成功", "hint": "感谢您的购买，现在可以关闭此页面。"},
        "timeout": {"title": "订单已取消", "hint": "支付已超时。如已扣款，请联系商家退款。"},
        "cancelled": {"title": "订单已取消", "hint": "无需再支付。如已扣款，请联系商家退款。"},
        "missing": {
            "title": "找不到该订单",
            "hint": "链接可能不完整或已失效，请从商家页面重新打开。",
        },
        "unavailable": {"title": "请稍候", "hint": "暂时无法显示订单，页面将自动重试。"},
    },
    "left": "剩余支付时间",
    "spoken": "剩余支付时间：{time}",
    "under_a_minute": "不到1分钟",
    "extended": "支付时间已延长",
    "shortened": "支付时间已缩短",
    "offline": "连接已断开，正在重试…",
    "your_order": "您的订单",
    "total": "订单金额",
    "received": "已收款",
    "due": "还需支付",
    "due_back": "待退还给您",
    "refunded": "已退款",
    "back": "返回商家",
    "deadline": "支付截止",
    "number": "订单号",
    "pay": "立即支付",
    "still": "以上为页面加载时的剩余时间。",
    "refresh": "刷新",
}

# A free order is confirmed, not paid.
FREE_ENGLISH: dict[str, Any] = ENGLISH | {
    "states": ENGLISH["states"]
    | {
        "pending": {
            "title": "Waiting for you to confirm",
            "hint": "Your order is held until the time runs out.",
        },
        "checking": {
            "title": "Checking your order",
            "hint": "Time is up. If you have just confirmed, please wait a moment.",
        },
        "paid": {"title": "Confirmed", "hint": "Thank you! You can close this page."},
        "timeout": {"title": "Order cancelled", "hint": "The time to confirm ran out."},
        "cancelled": {"title": "Order cancelled", "hint": "There is nothing more to do."},
    },
    "left": "left to confirm",
    "spoken": "{time} left to confirm",
    "deadline": "Confirm by",
    "pay": "Confirm now",
    "free": "Free",
}

FREE_CHINESE: dict[str, Any] = CHINESE | {
    "states": CHINESE["states"]
    | {
        "pending": {"title": "等待确认", "hint": "订单已为您保留，超时将自动取消。"},
        "checking": {"title": "正在核对订单", "hint": "时间已到。如您刚刚确认，请稍候。"},
        "paid": {"title": "订单已确认", "hint": "谢谢，现在可以关闭此页面。"},
        "timeout": {"title": "订单已取消", "hint": "未在规定时间内确认。"},
        "cancelled": {"title": "订单已取消", "hint": "无需再进行任何操作。"},
    },
    "left": "剩余确认时间",
    "spoken": "剩余确认时间：{time}",
    "extended": "确认时间已延长",
    "shortened": "确认时间已缩短",
    "deadline": "确认截止",
    "pay": "立即确认",
    "free": "免费",
}

WORDS = {"en": ENGLISH, "zh": CHINESE}
FREE_WORDS = {"en": FREE_ENGLISH, "zh": FREE_CHINESE}
