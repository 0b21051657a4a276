macro_rules! chain {
    ($name:ident $next:ident $($rest:ident)*) => {
        #[cfg_attr(traced, aftertrace::traced(args, ret))]
        pub async fn $name(id: u64, key: [u8; 256]) -> u8 {
            let buffer = [1; 1024];
            $next(id, key).await + std::hint::black_box(&buffer)[0]
        }
        chain!($next $($rest)*);
    };
    ($name:ident) => {
        async fn $name(_: u64, key: [u8; 256]) -> u8 {
            key[0]
        }
    };
}

chain!(first b c d e f g h i j k l m n o p q r s t u v w x untraced_end);
